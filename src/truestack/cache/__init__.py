"""What is costly to rebuild, kept between runs. It is bounded in size, and safe to delete."""
