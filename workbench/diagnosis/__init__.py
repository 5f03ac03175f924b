"""Why a check failed: found by running it again on simpler cases."""
