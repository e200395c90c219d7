import java.util.SplittableRandom;
import org.sb2jvm.Space;
import org.sb2jvm.env.Environment;
import org.sb2jvm.env.Step;

/** Simulates a pole on a cart, with the constants of Gym's CartPole-v1. */
public final class CartPoleEnv implements Environment {
  private static final double GRAVITY = 9.8;
  private static final double POLE_MASS = 0.1;
  private static final double TOTAL_MASS = 1.1;
  private static final double HALF_LENGTH = 0.5;
  private static final double PUSH = 10;
  private static final double SECONDS_PER_STEP = 0.02;
  private static final double MAX_POSITION = 2.4;
  private static final double MAX_ANGLE = Math.toRadians(12);
  private static final int MAX_STEPS = 500;

  private double position;
  private double velocity;
  private double angle;
  private double spin;
  private int steps;

  @Override
  public Space observationSpace() {
    double unbounded = Double.POSITIVE_INFINITY;
    double[] high = {2 * MAX_POSITION, unbounded, 2 * MAX_ANGLE, unbounded};
    double[] low = {-high[0], -high[1], -high[2], -high[3]};
    return Space.box(low, high);
  }

  @Override
  public Space actionSpace() {
    return Space.discrete(2);
  }

  /** Starts an episode with the cart and the pole nearly at rest. */
  @Override
  public double[] reset(long seed) {
    double[] start = new SplittableRandom(seed).doubles(4, -0.05, 0.05).toArray();
    position = start[0];
    velocity = start[1];
    angle = start[2];
    spin = start[3];
    steps = 0;
    return start;
  }

  /** Pushes the cart left for 0 and right for 1. Each step earns 1. */
  @Override
  public Step step(float[] action) {
    double force = action[0] == 1 ? PUSH : -PUSH;
    double sin = Math.sin(angle);
    double cos = Math.cos(angle);
    double drive = (force + POLE_MASS * HALF_LENGTH * spin * spin * sin) / TOTAL_MASS;
    double inertia = HALF_LENGTH * (4.0 / 3 - POLE_MASS * cos * cos / TOTAL_MASS);
    double angularAcceleration = (GRAVITY * sin - cos * drive) / inertia;
    double acceleration = drive - POLE_MASS * HALF_LENGTH * angularAcceleration * cos / TOTAL_MASS;
    position += SECONDS_PER_STEP * velocity;
    velocity += SECONDS_PER_STEP * acceleration;
    angle += SECONDS_PER_STEP * spin;
    spin += SECONDS_PER_STEP * angularAcceleration;
    steps++;
    double[] observation = {position, velocity, angle, spin};
    boolean fell = Math.abs(position) > MAX_POSITION || Math.abs(angle) > MAX_ANGLE;
    return new Step(observation, 1, fell, steps == MAX_STEPS);
  }
}
