package org.sb2jvm.examples;

import java.nio.file.Path;
import org.sb2jvm.Policy;
import org.sb2jvm.PolicyRunner;

/** Serves a stateless policy to many threads, and replaces it without failing a request. */
public final class PolicyService implements AutoCloseable {
  private volatile PolicyRunner current;

  /** Starts with the given export. */
  public PolicyService(Path export) {
    current = PolicyRunner.load(export);
  }

  /** Returns the action of the policy that is current. */
  public float[] getAction(float[] observation) {
    while (true) {
      PolicyRunner runner = current;
      try {
        return runner.getAction(observation);
      } catch (IllegalStateException closed) {
        // An update may close the runner just after it was read. Its successor is then in place.
        if (runner == current) {
          throw closed;
        }
      }
    }
  }

  /** Switches to another export. If that is refused, the current one keeps serving. */
  public synchronized void update(Path export) {
    PolicyRunner next = PolicyRunner.load(export);
    PolicyRunner unused = next;
    try {
      Policy candidate = next.policy();
      current.policy().requireCompatible(candidate);
      if (candidate.hasSelfTest()) {
        candidate.selfTest();
      }
      unused = current;
      current = next;
    } finally {
      unused.close();
    }
  }

  @Override
  public synchronized void close() {
    current.close();
  }
}
