import java.nio.file.Paths;
import java.util.Arrays;
import org.sb2jvm.ObservationCheck;
import org.sb2jvm.Policy;
import org.sb2jvm.PolicyRunner;
import org.sb2jvm.env.Step;

/** Plays CartPole with the policy that train.py exported. */
public final class Play {
  private Play() {}

  /**
   * Plays five episodes, and prints their returns and the observation check's findings. With the
   * argument {@code degrees}, the pole's angle is given in the wrong unit.
   */
  public static void main(String[] args) {
    boolean inDegrees = Arrays.asList(args).contains("degrees");
    CartPoleEnv env = new CartPoleEnv();
    try (Policy policy = Policy.load(Paths.get("best.onnx"))) {
      PolicyRunner agent = policy.newRunner();
      ObservationCheck check = policy.newObservationCheck();
      for (int episode = 0; episode < 5; episode++) {
        double[] observation = env.reset(episode);
        agent.reset();
        int total = 0;
        Step step;
        do {
          if (inDegrees) {
            observation[2] = Math.toDegrees(observation[2]);
          }
          check.add(observation);
          step = env.step(agent.getAction(observation));
          observation = step.observation();
          total += (int) step.reward();
        } while (!step.done());
        System.out.println("Return: " + total);
      }
      check.findings().forEach(System.out::println);
    }
  }
}
