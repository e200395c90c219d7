import org.sb2jvm.env.Step;

/**
 * Shows the observation check on a correct CartPole, and on one that gives its angle in degrees.
 */
public final class WrongPort {
  private static final int EPISODES = 5;
  private static final int ANGLE = 2;

  private WrongPort() {}

  /**
   * Prints the average return and the observation check's findings, for the correct CartPole and
   * for the wrong one.
   */
  public static void main(String[] args) {
    play("The right port", false);
    play("A port with the pole's angle in degrees", true);
  }

  private static void play(String title, boolean inDegrees) {
    CartPole agent = new CartPole();
    CartPole.ObservationCheck check = CartPole.newObservationCheck();
    CartPoleEnv env = new CartPoleEnv();
    double total = 0;
    for (int episode = 0; episode < EPISODES; episode++) {
      double[] observation = env.reset(episode);
      agent.reset();
      Step step;
      do {
        if (inDegrees) {
          observation[ANGLE] = Math.toDegrees(observation[ANGLE]);
        }
        check.add(observation);
        step = env.step(agent.getAction(observation));
        observation = step.observation();
        total += step.reward();
      } while (!step.done());
    }
    System.out.println(title + " has an average return of " + total / EPISODES + ":");
    System.out.println(check);
  }
}
