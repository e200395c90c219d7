package org.sb2jvm.env;

/**
 * This is thrown if a simulator or its caller breaks a rule of the interface. The message explains
 * the mistake, so Python shows no Java stack trace.
 */
final class SimulatorContractException extends IllegalStateException {
  private static final long serialVersionUID = 1L;

  SimulatorContractException(String message) {
    super(message);
  }
}
