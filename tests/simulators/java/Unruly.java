import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import org.sb2jvm.Space;
import org.sb2jvm.env.Environment;
import org.sb2jvm.env.Step;

/**
 * This test simulator misbehaves in the way that its action selects. It observes the id of its
 * process and of its thread.
 */
public final class Unruly implements Environment {
  private boolean[] mask;

  public Space observationSpace() {
    return Space.box(0, 1e9, 2);
  }

  public Space actionSpace() {
    return Space.discrete(12);
  }

  public double[] reset(long seed) {
    mask = null;
    return observe();
  }

  public Step step(float[] action) {
    try {
      return misbehave((int) action[0]);
    } catch (IOException | InterruptedException e) {
      throw new IllegalStateException(e);
    }
  }

  private Step misbehave(int way) throws IOException, InterruptedException {
    switch (way) {
      case 1:
        System.out.println("to System.out");
        System.err.println("to System.err");
        new FileOutputStream(FileDescriptor.out).write("to the descriptor\n".getBytes("UTF-8"));
        int read = System.in.read() + new FileInputStream(FileDescriptor.in).read();
        return new Step(observe(), read, false, false);
      case 2:
        throw new IllegalStateException("The belt is stuck", new IOException("no oil"));
      case 3:
        return new Step(new double[3], 0, false, false);
      case 4:
        return new Step(new double[] {0, Double.NaN}, 0, false, false);
      case 5:
        return new Step(observe(), Double.NaN, false, false);
      case 6:
        System.exit(3);
        break;
      case 7:
        System.out.println("sleeping");
        Thread.sleep(600_000);
        break;
      case 8:
        mask = new boolean[12];
        break;
      case 9:
        mask = new boolean[2];
        break;
      case 10:
        return null;
      case 11:
        Thread.sleep(100);
        break;
      default:
    }
    return new Step(observe(), 0, false, false);
  }

  public boolean[] actionMask() {
    return mask;
  }

  public void close() {
    System.out.println("closed");
  }

  private static double[] observe() {
    String process = ManagementFactory.getRuntimeMXBean().getName().split("@")[0];
    return new double[] {Double.parseDouble(process), Thread.currentThread().getId()};
  }
}
