"""Where files lie: on a disk, in a bucket or in an archive. One `Location` reaches them all."""
