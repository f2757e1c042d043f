import numpy as np
import pyarrow.parquet as pq

from arrowseg import Store


def test_no_file_has_an_empty_row_group_which_would_stop_hugging_face_s_datasets(tmp_path):
    store = Store.create(tmp_path / "store")
    for name, rows in {"negatives": [], "cats": [{"label": "cat", "mask": np.ones((3, 4), bool)}]}.items():
        with store.write(name) as writer:
            writer.add_sample(name, width=4, height=3)
            writer.add_annotations(rows, name)
    store.select().export(tmp_path / "out", "parquet")
    files = [pq.read_metadata(file) for file in (tmp_path / "out").glob("*/*.parquet")]
    assert any(file.num_rows == 0 for file in files)
    assert all(file.row_group(group).num_rows for file in files for group in range(file.num_row_groups))
    assert Store.create(tmp_path / "again").ingest(tmp_path / "out").annotations == 1
