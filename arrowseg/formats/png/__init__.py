"""Class maps as PNG, in which a pixel's value or colour is its class."""
