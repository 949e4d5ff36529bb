"""Who calls the model: threads, processes, MPI ranks or the user's pool."""
