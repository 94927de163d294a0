"""Pictures as files and as numbers: decoding, encoding, conversion and metrics."""
