"""The page that shows a store: `page/` runs in the browser, and a `Session` answers its requests."""
