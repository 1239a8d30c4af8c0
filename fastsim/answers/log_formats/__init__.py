"""The parts of `chat_logs.py`: each program's form of a log, and the messages and times that all forms have."""
