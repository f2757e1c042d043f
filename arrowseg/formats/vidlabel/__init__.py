"""vidlabel datasets, spec 0.4 to 0.6."""

from arrowseg.formats.common.interface import Format, Reader
from arrowseg.formats.vidlabel.reader import detect, plan
from arrowseg.formats.vidlabel.writer import VidlabelWriter

FORMAT = Format("vidlabel", Reader(plan, detect, "manifest.json beside vocab.json"), VidlabelWriter)
