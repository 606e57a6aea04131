"""Video files, cameras and streams. No torch; only `reader` and `writer` import PyAV."""
