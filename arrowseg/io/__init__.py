"""The only code that touches a path or a URL: sources, outputs, images and the back ends of a store."""
