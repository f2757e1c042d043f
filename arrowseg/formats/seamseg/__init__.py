"""The dataset format of Seamless Scene Segmentation: PNGs of segment ids, described by `metadata.bin`."""

from arrowseg.formats.common.interface import Format, Reader
from arrowseg.formats.seamseg.metadata import FILE, NAME
from arrowseg.formats.seamseg.reader import detect, plan
from arrowseg.formats.seamseg.writer import SeamsegWriter

FORMAT = Format(NAME, Reader(plan, detect, f"seamseg's {FILE}"), SeamsegWriter)
