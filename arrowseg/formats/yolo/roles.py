"""Which splits `data.yaml` gives Ultralytics to train, to validate and to test on."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.interface import Rows
from arrowseg.formats.yolo.layout import NO_SPLIT
from arrowseg.model.records import Sample

# A name says what its split is for by the first of these that it has.
_PURPOSES = {
    "trainval": re.compile(r"train.*(val|test)|(val|test).*train", re.IGNORECASE),
    "train": re.compile(r"train", re.IGNORECASE),
    "val": re.compile(r"val|^dev(?![a-z])", re.IGNORECASE),
    "test": re.compile(r"test|h[eo]ld.?out", re.IGNORECASE),
}
# A merge may bring several spellings together. Longer names, such as `train_small`, may be parts of these.
_WHOLE_SPLIT = re.compile(r"train(ing)?|val(id(ation)?)?|test(ing)?", re.IGNORECASE)


@dataclass(frozen=True)
class Roles:
    """The splits for each role."""

    train: Sequence[str]
    val: Sequence[str]
    test: Sequence[str]

    @classmethod
    def of(cls, rows: Rows) -> Self:
        found = (
            split for batch in rows.batches("splits", ["split"]) for split in batch[0].unique().to_pylist()
        )
        splits = dict.fromkeys([*found, NO_SPLIT])

        def named(purpose: str | None) -> list[str]:
            chosen = [split for split in splits if _purpose(split) == purpose]
            return [split for split in chosen if _WHOLE_SPLIT.fullmatch(split)] or chosen

        return cls(named("train") or named("trainval") or named(None), named("val"), named("test"))

    def splits_to_write(self, sample: Sample, notices: NoticeLog) -> tuple[str, ...]:
        """A split that only stands in for `train` does not get the samples that are held out."""
        splits = tuple(sample.splits) or (NO_SPLIT,)
        if {"val", "test"}.isdisjoint(map(_purpose, splits)):
            return splits
        kept = tuple(split for split in splits if split not in self.train or _purpose(split) == "train")
        message = "These samples are held out, so they were left out of the other splits that are trained on."
        notices.add(Code.SPLITS_LOST, message, sample.video_id, count=len(kept) < len(splits))
        return kept

    def listed(self, samples: Counter[tuple[str, ...]], notices: NoticeLog) -> dict[str, list[str]]:
        """The keys of `data.yaml`, given how many samples were written to which splits."""
        written = dict.fromkeys(split for splits in samples for split in splits)
        train, val, test = (
            [split for split in role if split in written] for role in (self.train, self.val, self.test)
        )

        def count(*roles: Sequence[str]) -> int:
            return sum(n for splits, n in samples.items() if all(set(splits) & set(role) for role in roles))

        message = "No split is for training, so `train` is empty in data.yaml. It serves only to evaluate."
        notices.add(Code.MISSING_SPLIT, message, "train", count=bool(samples) and not train)
        message = "Ultralytics needs a val split. There is none, so it will validate on the training images."
        notices.add(Code.MISSING_SPLIT, message, "val", count=bool(train) and not val)
        message = "These samples are in a val or test split and in train too, so they are not held out."
        notices.add(Code.MISSING_SPLIT, message, *val, *test, count=count(train, val + test))
        unseen = [splits for splits in samples if {*train, *val, *test}.isdisjoint(splits)]
        names = ", ".join(dict.fromkeys(split for splits in unseen for split in splits))
        message = (
            f"data.yaml has only train, val and test, so Ultralytics will not see the samples of: {names}."
        )
        notices.add(Code.SPLITS_LOST, message, count=sum(samples[splits] for splits in unseen))
        # Ultralytics refuses a file that lacks the key `train` or `val`.
        return {"train": train, "val": val or train} | ({"test": test} if test else {})


def _purpose(split: str) -> str | None:
    return next((purpose for purpose, pattern in _PURPOSES.items() if pattern.search(split)), None)
