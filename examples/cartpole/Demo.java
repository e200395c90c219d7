import org.sb2jvm.env.Step;

/** Balances a pole with {@code CartPole}, the class that {@code --format jar} generates. */
public final class Demo {
  private static final int EPISODES = 20;

  private Demo() {}

  /** Prints each episode's return, and their average. */
  public static void main(String[] args) {
    CartPole agent = new CartPole();
    CartPoleEnv env = new CartPoleEnv();
    double total = 0;
    for (int episode = 1; episode <= EPISODES; episode++) {
      double[] observation = env.reset(episode);
      agent.reset();
      int episodeReturn = 0;
      Step step;
      do {
        step = env.step(agent.getAction(observation));
        observation = step.observation();
        episodeReturn += (int) step.reward();
      } while (!step.done());
      System.out.println("Episode " + episode + ": return " + episodeReturn);
      total += episodeReturn;
    }
    System.out.println("Average return: " + total / EPISODES + " of a possible 500");
  }
}
