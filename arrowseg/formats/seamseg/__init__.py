"""The dataset format of Seamless Scene Segmentation: PNGs of segment ids, described by `metadata.bin`."""
