import java.util.Random;

/** Docks a ship with {@code Pilot}, the class that train.py exports. Java needs no wrapper. */
public final class Dock {
  private static final double DOCK = 500;
  private static final double NEAR = 5;
  private static final int STEPS = 40;
  private static final int EPISODES = 10;

  private Dock() {}

  /** Prints where each episode starts and ends, and how many end at the dock. */
  public static void main(String[] args) {
    Pilot pilot = new Pilot();
    Random random = new Random(0);
    int docked = 0;
    for (int episode = 1; episode <= EPISODES; episode++) {
      double start = DOCK + 100 * random.nextDouble() - 50;
      double position = start;
      double speed = 0;
      for (int step = 0; step < STEPS; step++) {
        float acceleration = pilot.getAction(new double[] {position, speed})[0];
        speed = 0.7 * speed + acceleration;
        position += speed;
      }
      System.out.printf("Episode %d: from %.1f m to %.1f m%n", episode, start, position);
      if (Math.abs(position - DOCK) < NEAR) {
        docked++;
      }
    }
    System.out.println("Docked in " + docked + " of " + EPISODES + " episodes");
  }
}
