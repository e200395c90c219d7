/** An application on the module path. */
module app {
  requires org.sb2jvm;
}
