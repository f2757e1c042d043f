"""What `validate` can find."""

from arrowseg.diagnostics.notices import Notice, NoticeLog, printable
from arrowseg.model.rules import FAULTS

FINDINGS = {
    "missing_file": "A data file is missing. Restore it from a backup, or replace or drop its dataset.",
    "wrong_file_size": "A data file's size or row count is not the manifest's. Restore it from a backup.",
    "wrong_hash": "A data file's bytes have changed. Restore it from a backup.",
    "unreadable_file": "A data file cannot be read as Parquet. Restore it from a backup.",
    "wrong_schema": "A data file does not have its table's columns and types.",
    "damaged_manifest": "An earlier version's manifest is missing or damaged. Restore it from a backup.",
    "wrong_dataset": "A row names another dataset than the one that its file belongs to.",
    "duplicate_annotation_id": "Annotations share an annotation_id.",
    "duplicate_sample": "A dataset has a video_id twice.",
    "duplicate_label": "A dataset has a label or a label_id twice.",
    "duplicate_split": "A sample is in one split twice.",
    "unknown_sample": "A row belongs to a sample that does not exist.",
    "unknown_label": "An annotation's label is not in the labels table.",
    "unknown_root": "An image's root_id is not one of its dataset's roots.",
    "bad_path": "An image's path leaves its root folder.",
    "out_of_order": "A sample's rows are not adjacent, or not in the order of the samples.",
    "rows_on_unlabelled": "A sample that is marked as not labelled has annotations.",
    "wrong_bounds": "A part has a larger segment_id, or more rows in a sample, than the manifest says.",
    **FAULTS,
}


def find(notices: NoticeLog, code: str, *examples: object, count: int = 1) -> None:
    if count:
        notices.extend([Notice(code, FINDINGS[code], count, tuple(map(printable, examples)))])
