"""Reading images, videos and names, and naming outputs. No torch."""
