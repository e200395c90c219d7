import java.util.Random;

/** Balances a pole with {@code CartPole}, the class that {@code --format jar} generates. */
public final class Demo {
  private static final int EPISODES = 20;

  private Demo() {}

  /** Prints each episode's return, and their average. */
  public static void main(String[] args) {
    CartPole agent = new CartPole();
    Random random = new Random(0);
    double total = 0;
    for (int episode = 1; episode <= EPISODES; episode++) {
      CartPoleEnv env = new CartPoleEnv(random);
      agent.reset();
      int episodeReturn = 0;
      while (!env.isOver()) {
        int action = agent.getDiscreteAction(env.observation());
        episodeReturn += env.step(action);
      }
      System.out.println("Episode " + episode + ": return " + episodeReturn);
      total += episodeReturn;
    }
    System.out.println("Average return: " + total / EPISODES + " of a possible 500");
  }
}
