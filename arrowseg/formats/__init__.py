"""The formats that arrowseg reads and writes. `registry` lists them; `interface` says what one provides."""
