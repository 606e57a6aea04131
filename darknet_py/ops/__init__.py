"""Box arithmetic, NMS and Darknet's resize."""
