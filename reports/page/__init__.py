"""Pages of HTML: one file each, which works offline."""
