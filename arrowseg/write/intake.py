"""What a `Writer` hands its checked samples and rows to: it knows which may join, and on which frame."""

import os
from collections.abc import Iterable
from typing import Any

from arrowseg.diagnostics.errors import DataError, UsageError
from arrowseg.model.annotations import Annotations
from arrowseg.model.records import Sample
from arrowseg.storage.additions import Addition
from arrowseg.write.labels import WrittenLabels
from arrowseg.write.spool import Known, Owner, WriteSpool
from arrowseg.write.stored_samples import StoredSamples

_OTHER_PROCESS = (
    "A Writer works only in the process that opened it, since the rows of any other would be lost. Send them "
    "to that process, or let each worker open its own write with mode='append' and partial=True."
)


class Intake:
    def __init__(
        self,
        addition: Addition,
        labels: WrittenLabels,
        spool: WriteSpool,
        stored: StoredSamples,
        *,
        is_partial: bool,
    ) -> None:
        self.addition = addition
        self.labels = labels
        self._spool = spool
        self._stored = stored
        self._is_partial = is_partial
        self._process = os.getpid()
        self._has_ended = False
        # Whether each call that gave rows gave a class map.
        self._forms: set[bool] = set()

    def __reduce__(self) -> Any:
        raise UsageError(_OTHER_PROCESS)

    @property
    def has_only_class_maps(self) -> bool:
        return self._forms == {True}

    def check_open(self) -> None:
        if os.getpid() != self._process:
            raise UsageError(_OTHER_PROCESS)
        if self._has_ended:
            raise UsageError("This write has ended. Start another with `with store.write(...)`.")

    def end(self) -> None:
        self.check_open()
        self._has_ended = True
        self._spool.end()

    def add_sample(self, sample: Sample) -> None:
        self.check_open()
        self._stored.look_for(sample.video_id)
        if not self._spool.add_sample(sample):
            raise self._taken(sample.video_id, "Give it another id.")

    def find(self, video_id: str) -> Known:
        self.check_open()
        self._stored.look_for(video_id)
        known = self._spool.find(video_id)
        if known is None:
            raise UsageError(
                f"This write has no sample {video_id!r}. Add it with add_sample, "
                "or take over another dataset's samples with like=."
            )
        if known.owner is Owner.DATASET and self._is_partial:
            raise self._taken(video_id, "To resume a run, select the samples that it still lacks.")
        if known.owner is Owner.DATASET and self.addition.mode != "update":
            raise UsageError(
                f"This write has no sample {video_id!r}, though its dataset does. Add rows to it with "
                "mode='update'."
            )
        return known

    def frame_of(self, known: Known, given: int | None, what: str) -> int:
        """The frame that a row or a map is of."""
        count = known.sample.frame_count
        if given is None and self.addition.meaning.videos and count > 1:
            raise UsageError(
                f"{what} does not say which frame of the video it is of. Give frame=, or a row's start_frame."
            )
        if given is not None and not 0 <= given < count:
            raise DataError(
                f"{what} is of frame {given}, but the sample has frames 0 to {count - 1}. Correct it."
            )
        return known.usual_frame if given is None else given

    def add_rows(
        self, chunks: Iterable[tuple[str, Annotations]], frame: int | None, *, is_class_map: bool
    ) -> None:
        """Each chunk comes with its sample's id. The call's `frame` is labelled even with no rows."""
        used: dict[str, None] = {}

        def noted(chunk: tuple[str, Annotations]) -> tuple[str, Annotations]:
            used.update(dict.fromkeys(chunk[1].label))
            return chunk

        self._spool.add_rows(map(noted, chunks), frame)
        self.labels.use(used)
        if used or is_class_map:
            self._forms.add(is_class_map)

    def _taken(self, video_id: str, mend: str) -> DataError:
        return DataError(
            f"The dataset {self.addition.dataset.name!r} already has the sample {video_id!r}. {mend}"
        )
