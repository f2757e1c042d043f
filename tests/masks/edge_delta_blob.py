"""A decoder of edge_delta in plain Python, written from schema/codecs.md."""

import json
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np

PRIORS = (Path(__file__).parents[2] / "schema/edge_delta_priors.json").read_text()


def size(n):
    return sum(step <= n for step in (1, 2, 3, 4, 6, 9, 16))


def gap(n):
    return sum(step <= n for step in (2, 3, 4, 5, 7, 11, 17, 32))


def near(n):
    return max(-2, min(n, 2)) + 2


def log(n):
    return n.bit_length() - 1


class Decoder:
    def __init__(self, data, w):
        self.data, self.w, self.tables = data, w, json.loads(PRIORS)
        self.range, self.value, self.taken = 2**32 - 1, int.from_bytes(data[:4].ljust(4, b"\0")), 4

    def bit(self, chances, at):
        bound = self.range * chances[at] >> 16
        result = int(self.value >= bound)
        if result:
            self.value, self.range = self.value - bound, self.range - bound
            chances[at] -= chances[at] >> 5
        else:
            self.range = bound
            chances[at] += (65535 - chances[at]) >> 5
        while self.range < 2**24:
            self.value = (self.value << 8 | int.from_bytes(self.data[self.taken : self.taken + 1])) % 2**32
            self.range, self.taken = self.range << 8, self.taken + 1
        return result

    def number(self, t):
        n, result = 0, 1
        while n < 30 and self.bit(t, min(n, 11)):
            n += 1
        for k in reversed(range(n)):
            result = 2 * result + (self.bit(t, min(12 + k, 15)) if k == n - 1 else self.bit([32768], 0))
        return result

    def side_rule(self, edge):
        if edge.x in (0, self.w):
            edge.heading = 1 if edge.x == 0 else -1
            edge.context = 0 if edge.rest == 0 else 1 if edge.rest < 4 else 2
        return edge

    def continued(self, e):
        t, step = self.tables["shift"][e.context], 0
        if not self.bit(t, 0):
            e.rest = min(e.rest + 1, 63)
            e.context = 183 + ((size(e.rest) - 1) * 5 + near(e.rest - e.last_rest)) * 3 + e.turn
        else:
            back, n = self.bit(t, 1), 1
            while not back and n <= 3 and self.bit(t, 1 + n):
                n += 1
            if back or n > 3:
                n += self.number(self.tables["size"][8 * back + size(abs(e.shift1))]) - 1
            if back:
                e.heading = -e.heading
            before, earlier = near(e.shift1 * e.heading - n), near(e.shift2 * e.heading - n)
            e.context = 8 + ((size(n) - 1) * 5 + before) * 5 + earlier
            e.last_rest, e.rest, e.turn, step = e.rest, 0, 2 if n > 1 else back, n * e.heading
        e.x, e.shift2, e.shift1, e.is_new = e.x + step, e.shift1, step, False
        return self.side_rule(e)

    def pair(self, row, low, high, is_first):
        kind = (3 if row else 2) if is_first else len(row) % 2
        from_high = self.bit(self.tables["side"], kind)
        d = self.number(self.tables["distance"][min(log(high - low), 9)]) - 1
        n = self.number(self.tables["width"][2 * kind + (d == 0)])
        x = high - d - n if from_high else low + d
        rest = {"is_new": True, "turn": 2, "context": 3 + min(log(n), 4)}
        rest |= dict.fromkeys(("shift1", "shift2", "rest", "last_rest"), 0)
        return [self.side_rule(SimpleNamespace(x=at, heading=h, **rest)) for at, h in ((x, -1), (x + n, 1))]

    def eventful_row(self, above, is_first):
        row, had_event = [], 0
        while True:
            low = row[-1].x + 1 if row else 0
            if not above:
                if low >= self.w or not self.bit(self.tables["more"], 2 * is_first + had_event):
                    return row
                row += self.pair(row, low, self.w, is_first)
            else:
                a, c = above[0], 108
                if len(above) > 1:
                    b = above[1]
                    trend = (
                        5 if a.is_new and b.is_new else sum(n <= a.shift1 - b.shift1 for n in (0, 1, 2, 4))
                    )
                    c = (gap(b.x - a.x) * 6 + trend) * 2 + len(above) % 2
                if not self.bit(self.tables["event"][c], 2 * had_event):
                    row.append(self.continued(above.pop(0)))
                    continue
                if len(above) >= 2 and self.bit(self.tables["event"][c], 2 * had_event + 1):
                    del above[:2]
                else:
                    row += self.pair(row, low, a.x - 1, is_first)
            had_event = 1


def decode(blob):
    assert blob[0] == 129
    numbers, at = [], 1
    for _ in range(6):
        end = next(i for i in range(at, len(blob)) if blob[i] < 128) + 1
        numbers.append(sum((byte & 127) << 7 * i for i, byte in enumerate(blob[at:end])))
        at = end
    height, width, y0, x0, h, w = numbers
    mask, decoder = np.zeros((height, width), bool), Decoder(blob[at:-1], w)
    assert not h or blob[-1] == sum(byte * pow(31, i, 256) for i, byte in enumerate(blob[-2::-1])) % 256
    row, calm = [], 0
    for y in range(h):
        if y:
            narrowest = min((b.x - a.x for a, b in pairwise(row)), default=32)
            calm = decoder.bit(decoder.tables["calm"][2 * min(len(row) // 2, 3) + calm], gap(narrowest))
        row = [decoder.continued(edge) for edge in row] if calm else decoder.eventful_row(row, y == 0)
        for start, end in zip(row[::2], row[1::2], strict=True):
            mask[y0 + y, x0 + start.x : x0 + end.x] = True
    assert not h or decoder.taken == len(decoder.data) + 3
    return mask
