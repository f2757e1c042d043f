"""Work on several cores or machines: shards, and reading ahead."""
