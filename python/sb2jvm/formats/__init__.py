"""The manifest, the three output formats, and where an export is put."""
