"""PyTorch is no test dependency. `.ci/run` installs it for these."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")


def random_patch(frame):
    x, y = torch.randint(-4, 12, (2,))
    patch = frame.crop(x, y, x + 20, y + 20).resize(16, 16, resample="nearest")
    patch = patch.flip() if torch.rand(()) < 0.5 else patch
    return patch.image(mode="RGB"), patch.label_map(fill=-100, dtype="int64")


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_data_loader_runs_an_epoch_of_random_crops(streets, start):
    frames = streets[0].select().frames(transform=random_patch)
    loader = torch.utils.data.DataLoader(
        frames, 2, shuffle=True, num_workers=2, multiprocessing_context=start
    )
    images, maps = map(torch.cat, zip(*loader, strict=True))
    assert (images.shape, maps.dtype) == ((6, 16, 16, 3), torch.int64)
    # The red of these photos is 30 times the segment's id.
    assert torch.equal(images[..., 0].long(), maps.clamp(min=0) * 30)


def test_tensors_are_written_as_they_come(streets):
    store, _ = streets
    logits = torch.randn(1, 4, 24, 32, requires_grad=True)
    row = {"mask": logits[:, 0] > 0, "label": torch.tensor(2), "confidence": logits[0, 0, 0, 0].sigmoid()}
    with store.write("model", like="streets", partial=True) as writer:
        writer.add_label_map("0001", logits.argmax(1))
        writer.add_annotations([row | {"box": torch.tensor([0.5, 0, 9, 9])}], "0002")
    classes, instances = store.select(dataset="model").frames()
    assert np.array_equal(classes.label_map("label_id"), logits.argmax(1)[0])
    assert np.array_equal(instances.masks(), logits[:, 0] > 0)
