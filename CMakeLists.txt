cmake_minimum_required(VERSION 3.16)
project(xview_localizer)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(std_msgs REQUIRED)

rosidl_generate_interfaces(${PROJECT_NAME}
  msg/MapPatch.msg msg/Match.msg msg/Mode.msg msg/Status.msg
  DEPENDENCIES std_msgs)

# ament_python_install_package would clash with the messages' package of the same name.
set(python_package "${PYTHON_INSTALL_DIR}/${PROJECT_NAME}")
install(DIRECTORY ${PROJECT_NAME}/ DESTINATION "${python_package}"
  PATTERN "__pycache__" EXCLUDE
  PATTERN "demo_town.osm" EXCLUDE)  # a link to the file below
install(FILES maps/demo_town.osm DESTINATION "${python_package}/sim")

install(PROGRAMS scripts/localizer scripts/visualizer scripts/xview DESTINATION lib/${PROJECT_NAME})
install(PROGRAMS scripts/xview DESTINATION bin)
install(DIRECTORY config launch maps DESTINATION share/${PROJECT_NAME}
  PATTERN "__pycache__" EXCLUDE)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
