"""The Gram matrix and the other passes over a dense array, which is centred and scaled one chunk at a time."""
