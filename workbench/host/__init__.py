"""What we ask of the machine itself: compilers and their cache, a worker process, and its cores."""
