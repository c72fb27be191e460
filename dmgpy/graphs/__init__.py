"""The mixed graph on networkx: districts, orders, classes and their witnesses."""
