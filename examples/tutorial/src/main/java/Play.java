import java.nio.file.Paths;
import java.util.Arrays;
import java.util.Random;
import org.sb2jvm.ObservationCheck;
import org.sb2jvm.Policy;
import org.sb2jvm.PolicyRunner;

/** Plays CartPole with the policy that train.py exported. */
public final class Play {
  private Play() {}

  /** With the argument {@code degrees}, the pole's angle is given in the wrong unit. */
  public static void main(String[] args) {
    boolean inDegrees = Arrays.asList(args).contains("degrees");
    Random random = new Random(0);
    try (Policy policy = Policy.load(Paths.get("best.onnx"))) {
      PolicyRunner agent = policy.newRunner();
      ObservationCheck check = policy.newObservationCheck();
      for (int episode = 0; episode < 5; episode++) {
        CartPoleEnv env = new CartPoleEnv(random);
        agent.reset();
        int total = 0;
        while (!env.isOver()) {
          double[] observation = env.observation();
          if (inDegrees) {
            observation[2] = Math.toDegrees(observation[2]);
          }
          check.add(observation);
          float[] action = agent.getAction(observation);
          total += env.step((int) action[0]);
        }
        System.out.println("Return: " + total);
      }
      check.findings().forEach(System.out::println);
    }
  }
}
