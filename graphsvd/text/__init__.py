"""Word vectors from co-occurrence counts (`embedding`), and document search by latent semantic analysis (`index`)."""
