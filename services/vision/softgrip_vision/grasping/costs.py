"""What each risk of a grasp is expected to lose, in fruit. They were set on the simulated row."""

WORTH = 1.0  # a grasp that costs more is not offered
WORTH_IN_PULL = 1.7  # the sum of its risks overstates the loss, where no turn or blade follows
EACH_TURN_RAD = 0.08  # of the wrist, in time
SHORT_OF_PULLED = 0.9  # fruit, by pads that stop before its middle; less costs as the square
EACH_TURN_UNKNOWN_RAD = 0.005  # from the line of sight, where the camera does not show how the hand is turned
ALONG_THE_AXIS = 0.2  # of a long fruit, squared, that the pads close
CHANGE_OF_MIND = 0.004  # a closing axis square to that of the last frame
UNDER_WAY = -0.15  # the hand is before this fruit already
ACROSS_A_TILT = 2.5  # for each share of its width squared, by which a flat fruit is narrower between the pads
PUSHED_FRUIT = 0.5  # by its own diameter; less costs as the square
CRUSHED = 1.5  # a neighbour that is pushed on to something hard
PUSHED_IN_TURN = 0.1  # those two, where a turn does the pushing: it is seldom made in full
CRUSHED_IN_TURN = 0.48
TURNING_BACK_RAD = 0.2  # of the wrist's furthest turn from where it now is, in time
WORSE_TURN = 0.15  # the way round in which the fruit may spin between the pads
PUSHED_LEAVES = 0.2  # at the most
NEAR_HARD = 0.05  # at the least clearance that is allowed
HIDDEN = 0.5  # for a fruit that is wholly hidden
OFF_CUT_MM = 0.03  # for each millimetre that the stem is outside the cutter's travel
UNCUT_STEM_N = 4.1  # over the crop's ceiling, squared: where a cut was possible, and is not made
UNSEEN_STEM = 0.08
DRAW_MM = 0.004
CUT_HEIGHT_MM = 0.01  # above the lowest cut; other fruit hang there, some of it unseen
UNCUT = 0.8
OTHER_STEM = 1.4  # that is surely between the jaws
GASH = 1.3
