package org.sb2jvm.env;

import java.util.Collections;
import java.util.List;
import java.util.Map;
import org.sb2jvm.Space;

/** Presents an {@link Environment} as a {@link ParallelEnvironment} that has one agent. */
final class SingleAgentAdapter implements ParallelEnvironment {
  private static final String AGENT_NAME = "agent";

  private final Environment environment;

  SingleAgentAdapter(Environment environment) {
    this.environment = environment;
  }

  @Override
  public List<String> agents() {
    return Collections.singletonList(AGENT_NAME);
  }

  @Override
  public Space observationSpace(String agent) {
    return environment.observationSpace();
  }

  @Override
  public Space actionSpace(String agent) {
    return environment.actionSpace();
  }

  @Override
  public Map<String, double[]> reset(long seed) {
    return Collections.singletonMap(AGENT_NAME, environment.reset(seed));
  }

  @Override
  public Map<String, Step> step(Map<String, float[]> actions) {
    return Collections.singletonMap(AGENT_NAME, environment.step(actions.get(AGENT_NAME)));
  }

  @Override
  public boolean[] actionMask(String agent) {
    return environment.actionMask();
  }

  @Override
  public void close() {
    environment.close();
  }
}
