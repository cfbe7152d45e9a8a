"""What the sources other than logs hand to the core: plain, typed values, in a module for each source."""
