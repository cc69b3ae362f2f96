"""The fault run: publishes events while injecting faults, and checks the deliveries against the guarantees."""
