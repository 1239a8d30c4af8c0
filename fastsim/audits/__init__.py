"""Auditing a chatbot: its replies to every message, simulated beside no AI and the styles under one evaluator."""
