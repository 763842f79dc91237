"""What every backend uses: the disk cache, the prelude's text and memory pools."""
