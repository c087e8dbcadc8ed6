"""The sequence store, region classes, interval operations and peak windows."""
