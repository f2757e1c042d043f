"""DAVIS and YouTube-VOS."""
