"""Runs training jobs: in the command, in a tuner's child process, or on a Celery worker."""
