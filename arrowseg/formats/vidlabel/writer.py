"""Writing a vidlabel dataset that passes its validator."""

import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

import msgspec
import pyarrow.parquet as pq
from msgspec.structs import asdict, replace

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.interface import (
    EVERYTHING,
    ExportJob,
    FinishContext,
    FormatWriter,
    Rows,
    WriteContext,
)
from arrowseg.formats.vidlabel import extra
from arrowseg.formats.vidlabel.rows import allowed_rows, to_table
from arrowseg.io.outputs.folder import OutputFolder
from arrowseg.model.extras import unpack_extra
from arrowseg.model.meaning import Meaning
from arrowseg.model.records import Asset, Sample

_GEOREFERENCE = ("tile_x", "tile_y", "zoom", "west", "south", "east", "north")


class VidlabelWriter(FormatWriter[list[str]]):
    holds = EVERYTHING - {"raster"}

    def __init__(self, job: ExportJob, rows: Rows, notices: NoticeLog) -> None:
        super().__init__(job, rows, notices)
        self._own = job.dataset.format == extra.KEY
        self._views = unpack_extra(extra.KEY, job.dataset.extra).get("views", {}) if self._own else {}
        ids = (batch[0] for batch in rows.batches("annotations", ["segment_id"]))
        self._keeps_ids = self._own and not any(column.null_count for column in ids)

    def write(self, shard: WriteContext) -> list[str]:
        names = []
        for sample in shard.samples():
            name = _valid_id(sample.video_id, shard.notices)
            _write_json(shard.folder, f"videos/{name}/metadata.json", self._metadata(sample, name, shard))
            rows = allowed_rows(sample, shard.notices)
            keep = self._keeps_ids and len(set(rows.segment_id)) == len(rows)
            if self._own and not keep:
                shard.notices.add(Code.RENUMBERED, "Annotations were given new ids.", name, count=len(rows))
            ids = rows.segment_id if keep else [shard.first_row + 1 + at for at in range(len(rows))]
            if sample.labelled:
                with shard.folder.create(f"videos/{name}/annotations.parquet") as sink:
                    pq.write_table(to_table(rows, name, ids, self._views, shard.notices), sink)
            names.append(name)
        return names

    def finish(self, results: Sequence[list[str]], output: FinishContext) -> None:
        dataset, folder, notices = self.job.dataset, output.folder, output.notices
        videos = [name for names in results for name in names]
        is_usual = self._own and replace(dataset.meaning, family="") == Meaning(videos=True)
        ours = {
            "void_id": dataset.void_id or None,
            "meaning": None if is_usual else msgspec.to_builtins(dataset.meaning),
        }
        manifest = extra.to_document(dataset.extra, ours, own=self._own)
        vocab = {"version": manifest.get("vocab_version", 1), **manifest.pop("vocab", {})}
        vocab["version"] = str(vocab["version"])
        manifest["vocab_version"] = str(manifest.get("vocab_version", vocab["version"]))
        known = set(videos)
        views = {}
        for name, view in manifest.pop("views", {}).items():
            if (
                isinstance(view, dict)
                and isinstance(view.get("video_id"), str)
                and view["video_id"] not in known
            ):
                notices.add(Code.VIEW_LOST, "Views of videos that are not selected were left out.", name)
            else:
                views[name] = view
                _write_json(folder, f"views/{name}.json", view)
        labels = []
        for label in dataset.labels:
            columns = {key: value for key, value in asdict(label).items() if key not in ("label", "extra")}
            # vidlabel has no class numbers, so the ones that ingest made up are not worth keeping.
            document = extra.to_document(label.extra, {} if self._own else columns, own=self._own)
            labels.append({"name": label.label, "parent": None, "description": None, **document})
        _write_json(folder, "vocab.json", {**vocab, "labels": labels})
        head = {"spec_version": "0.6.0", "videos": videos, "views": list(views)}
        _write_json(folder, "manifest.json", {**head, **manifest})
        folder.make_folder("videos")

    def _metadata(self, sample: Sample, name: str, shard: WriteContext) -> dict[str, Any]:
        placed = (_placed(asset, name, shard) for asset in sample.assets)
        assets = [asset for asset in placed if asset]
        columns = {key: getattr(sample, key) for key in (*_GEOREFERENCE, "splits")}
        columns["assets"] = [extra.present(msgspec.to_builtins(asset)) for asset in assets]
        columns["video_id"] = None if name == sample.video_id else sample.video_id
        document = extra.to_document(sample.extra, columns, own=self._own)
        width, height = sample.width, sample.height
        if document.get("rotation") in (90, 270):
            width, height = height, width
        frame_count = 0 if document.get("frame_count") == 0 else sample.frame_count
        sizes = {"video_id": name, "frame_count": frame_count, "width": width, "height": height}
        if assets:
            document["sources"] = [{"uri": asset.path} for asset in assets]
        return {**sizes, "fps": {"num": 1, "den": 1}, **document, **sizes}


def _valid_id(video_id: str, notices: NoticeLog) -> str:
    plain = re.sub(r"[^A-Za-z0-9._-]", "_", video_id)
    if plain == video_id:
        return video_id
    notices.add(
        Code.RENAMED,
        "Ids that vidlabel does not allow were changed. extra.arrowseg has the originals.",
        video_id,
    )
    return f"{plain[:200]}-{hashlib.sha256(video_id.encode()).hexdigest()[:12]}"


def _placed(asset: Asset, video: str, shard: WriteContext) -> Asset | None:
    path = f"media/{video}/{asset.frame}/{asset.band}{PurePosixPath(asset.path).suffix}"
    return replace(asset, path=path, root_id=0, data=None) if shard.place_image(asset, path) else None


def _write_json(folder: OutputFolder, name: str, document: object) -> None:
    folder.write(name, f"{json.dumps(document, indent=2, ensure_ascii=False)}\n".encode())
