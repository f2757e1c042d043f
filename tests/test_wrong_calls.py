import numpy as np
import pytest

from arrowseg import Store, UsageError, masks

EYE = np.eye(2)


def in_a_write(store, call):
    with store.write("d", images=".") as writer:
        writer.add_sample("a", width=1, height=1)
        call(writer)


def test_an_argument_of_the_wrong_type_is_a_usage_error(streets):
    store, _ = streets
    frame = store.select().frames()[0]
    calls = [
        Store.open,
        store.ingest,
        store.sql,
        store.update,
        store.select().update,
        store.select().duplicates,
        lambda wrong: store.update_labels("streets", wrong),
        lambda wrong: store.select(annotation_id=wrong),
        lambda wrong: in_a_write(store, lambda writer: writer.add_annotations(wrong)),
        frame.image,
        frame.label_map,
        frame.captures,
        masks.encode_all,
        masks.mask_union_agg,
        lambda wrong: store.ingest(".", executor=wrong),
        lambda wrong: store.select(params=wrong),
        lambda wrong: store.select().show(frame=wrong),
        lambda wrong: store.select().export(wrong, "png"),
        lambda wrong: frame.image(frame=wrong),
        lambda wrong: masks.resize_nearest(EYE, wrong, 2),
        lambda wrong: masks.place_in_frame(EYE, wrong, 0, 2, 2),
        lambda wrong: masks.box_iou(wrong, [0, 0, 1, 1]),
        lambda wrong: in_a_write(store, lambda writer: writer.add_labels(wrong)),
        lambda wrong: in_a_write(store, lambda writer: writer.add_annotations(wrong, "a")),
        lambda wrong: in_a_write(
            store, lambda writer: writer.add_sample("b", width=1, height=1, image=wrong)
        ),
    ]
    for call in calls:
        for wrong in (1.5, object()):
            with pytest.raises(UsageError):
                call(wrong)
