"""Satlas: a folder per task, and in it a folder per example with its label file and its captures."""

from arrowseg.formats.common.interface import Format, Reader
from arrowseg.formats.satlas.layout import LOOKS_FOR, detect
from arrowseg.formats.satlas.reader import plan
from arrowseg.formats.satlas.writer import SatlasWriter

FORMAT = Format("satlas", Reader(plan, detect, LOOKS_FOR), SatlasWriter)
