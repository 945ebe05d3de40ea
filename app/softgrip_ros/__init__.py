"""The ROS 2 node. It is a client like any other, and needs only the plain install beside ROS."""
