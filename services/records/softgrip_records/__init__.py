"""What the cluster keeps of its robots: their picks, inspections, stops and permits."""
