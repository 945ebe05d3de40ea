"""A gripper, a plant and an arm on MuJoCo's contact physics. It needs the `mujoco` extra."""
